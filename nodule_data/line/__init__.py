"""The production line, without torch: sources, the engine, the log and the operator's station."""
