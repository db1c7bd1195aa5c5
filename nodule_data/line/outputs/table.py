"""The outputs that an option or the line file switches on."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from nodule_data.line.handshake import Handshake
from nodule_data.line.line_file import LineFile, OutputSetup
from nodule_data.line.log import LineLog
from nodule_data.line.options import LineOptions
from nodule_data.line.outputs.annotated_pictures import AnnotatedPictures
from nodule_data.line.outputs.csv_file import CsvFile
from nodule_data.line.outputs.json_lines import JsonLines
from nodule_data.line.outputs.modbus import ModbusServer
from nodule_data.line.outputs.mqtt import Mqtt
from nodule_data.line.outputs.opcua import OpcUaServer
from nodule_data.line.outputs.outbox import Outbox, Receiver
from nodule_data.line.outputs.output import Output
from nodule_data.line.outputs.webhook import Webhook
from nodule_data.system.findings import NoduleError

# By the name of the option. Each is given that option's value, and all the options.
OUTPUTS: dict[str, Callable[[Any, LineOptions], Output]] = {
    "annotated": AnnotatedPictures,
    "csv": CsvFile,
}
# By their key in the line file. A PLC reads the newest result from a server. A receiver is sent every plate.
SERVERS: dict[str, Callable[[OutputSetup, Handshake], Output]] = {"modbus": ModbusServer, "opcua": OpcUaServer}
RECEIVERS: dict[str, Callable[[OutputSetup], Receiver]] = {"mqtt": Mqtt, "webhook": Webhook, "jsonl": JsonLines}


def chosen_outputs(options: LineOptions, setup: LineFile, plc: Handshake, logbook: LineLog | None) -> list[Output]:
    outputs = [SERVERS[output.kind](output, plc) for output in setup.output if output.kind in SERVERS]
    receivers = [RECEIVERS[output.kind](output) for output in setup.output if output.kind in RECEIVERS]
    for name, number in Counter(receiver.name for receiver in receivers).items():
        if number > 1:
            raise NoduleError(f"{name}: is in the line file twice. The log could not tell which has had a plate.")
    for receiver in receivers:
        assert logbook is not None, "a line with outputs is always logged"
        outputs.append(Outbox(receiver, logbook, setup.name))
    return outputs + [make(value, options) for name, make in OUTPUTS.items() if (value := getattr(options, name))]
