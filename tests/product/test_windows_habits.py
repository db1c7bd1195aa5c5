"""The loop as Windows would have it: UTF-8 file names but another code page, no symbolic links and no fork."""

import json

from nodule_data.workflows.synthetic_plates import generate_plates
from tests.forking import COMMAND, TRAINING, forking

AS_WINDOWS = f"""
import locale, os, sys
from nodule_data.system import parallel

def refuse(*_):
    raise OSError(22, "A required privilege is not held by the client")

if os.name != "nt":
    locale.setlocale(locale.LC_CTYPE, "C")
    assert locale.getpreferredencoding(False) != "utf-8"
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="ascii", errors="strict")
    os.symlink = os.fork = refuse
parallel.FORK, parallel._MIN_ITEMS_SPAWN = False, 21
{COMMAND}
"""
LOOP = """
convert 铜板 数据 --to yolo --split 60/20/20 --images link --rename nodule=瘤
audit 数据 --report 审核.html
train 数据 --out 训练 --epochs 1 --imgsz 64 --device cpu
evaluate 训练 --csv 框.csv
annotate 训练 --out 修正 --no-app --suspicion 0
apply 修正 --yes
export 训练 --out 模型.onnx --max-drop 100
inspect 模型.onnx 铜板 --annotated 图 --log 日志.sqlite --csv 班次.csv --json
"""


def test_the_loop_runs_on_chinese_names(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    generate_plates(tmp_path / "铜板", 20, size=(96, 64))
    # One more file to read than to link: a spawned worker would have the real os.symlink.
    (tmp_path / "铜板/settings.json").write_text("{}")
    with forking(*TRAINING) as forked:
        for line in LOOP.strip().splitlines():
            ended = forked(*line.split(), script=AS_WINDOWS, cwd=tmp_path)
            assert ended.code == 0, (line, ended.stderr)
    assert [list(plate["counts"]) for plate in json.loads(ended.stdout)["plates"]] == [["瘤"]] * 20
    assert "count:瘤" in (tmp_path / "班次.csv").read_text("utf-8-sig")
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))
