"""Notes each process that builds it. While the file `hold` exists, the fifth one never ends."""

import os
import time


def build(config):
    with open("started.txt", "a") as file:
        file.write(f"{config.batch_size}\n")
    with open("started.txt") as file:
        if os.path.exists("hold") and len(file.readlines()) == 5:
            time.sleep(600)
    return lambda: None
