"""The window's words in Chinese. A language model has translated them, and no person has checked them."""

# ruff: noqa: RUF001  (Chinese has punctuation of its own)

from typing import Literal

Language = Literal["en", "zh"]

CHINESE = {
    "Good": "合格",
    "Neutral": "一般",
    "Poor": "不合格",
    "Error": "错误",
    "Time": "时间",
    "Count": "数量",
    "Grade": "等级",
    "Plate": "板",
    "doubtful": "存疑",
    "no rule is broken": "未违反任何规则",
    "logged as {}, {}": "已记录为 {}，{}",
    "New shift": "新班次",
    "Shift since {}": "本班次开始于 {}",
    "Model…": "模型…",
    "Video or image…": "视频或图像…",
    "Folder…": "文件夹…",
    "Watch folder…": "监视文件夹…",
    "Camera…": "相机…",
    "Pause": "暂停",
    "Resume": "继续",
    "Next": "下一张",
    "Zoom in": "放大",
    "Zoom out": "缩小",
    "Fit": "适合窗口",
    "Flag for labelling": "留作标注",
    "Regions…": "区域…",
    "Save picture…": "保存图片…",
    "Export shift…": "导出班次…",
    "Choose a model.": "请选择模型。",
    "Choose a video, a folder or a camera.": "请选择视频、文件夹或相机。",
    "Loading the model…": "正在加载模型…",
    "Waiting for the first plate…": "正在等待第一块板…",
    "Stopped": "已停止",
    "End of the source": "已全部处理",
    "Paused": "已暂停",
    "Picture paused; plates are still graded and logged": "画面已暂停；仍在分级和记录",
    "Frames skipped: {:,}": "已跳过 {:,} 帧",
    "Pictures skipped, since the log already has them: {:,}": "日志中已有，已跳过的图片：{:,}",
    "Not done: {}": "未完成：{}",
    "Kept for labelling: {}": "已留作标注：{}",
    "Saved {}": "已保存 {}",
    "A camera's number, or a stream's address:": "相机编号或视频流地址：",
    "Thresholds": "阈值",
    "Thresholds (locked)": "阈值（已锁定）",
    "Confidence": "置信度",
    "IoU": "交并比",
    "by class": "按类别",
    "Change…": "修改…",
    "Apply": "应用",
    "Cancel": "取消",
    "Back to the model's": "恢复模型默认值",
    "{} {:.2f} (the model's: {})": "{} {:.2f}（模型默认：{}）",
    "Plates are graded with changed thresholds: {}.": "正在使用修改后的阈值分级：{}。",
    "The picture shows a trial. Plates are not graded with it until you press Apply.": (
        "画面为试用效果。按“应用”后才用于分级。"
    ),
    "Plate {}": "板 {}",
    "Its picture is no longer kept.": "该板的图片已不再保留。",
    "Changed to {}: {}": "已改判为 {}：{}",
    "Reason": "原因",
    "Override": "改判",
    "Close": "关闭",
    "Click the corners of an area. Then press Keep or Ignore.": "依次点击区域的各个角，然后按“保留”或“忽略”。",
    "Keep": "保留",
    "Ignore": "忽略",
    "Clear": "清除",
    "Save": "保存",
    "The corners must surround an area, and the sides may not cross.": "各角必须围成一个区域，且各边不能相交。",
    "The regions apply to later plates.": "这些区域将用于之后的板。",
}

_words: dict[str, str] = {}


def speak(language: Language) -> None:
    """Call it before the window is made."""
    global _words
    _words = CHINESE if language == "zh" else {}


def tr(text: str, *values: object) -> str:
    """Text that has no translation, such as the cause of an error, stays as it is."""
    text = _words.get(text, text)
    return text.format(*values) if values else text
