"""The tests of faults and load have a short form, and with FULL_SCALE set a long one."""

import os


def scaled(short, full):
    return full if os.environ.get("FULL_SCALE") else short
