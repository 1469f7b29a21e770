"""Reads what `timed` wrote."""


def cpu_seconds(log, build):
    """By source, of its last good compile."""
    rows = [line.split() for line in log.read_text().splitlines()]
    return {(build / row[5]).resolve(): float(row[0]) + float(row[1]) for row in rows if row[4] == "0"}
