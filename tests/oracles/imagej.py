"""ImageJ itself, kept warm in a Java process."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np

JAR = Path(os.environ.get("IMAGEJ_JAR", "/usr/share/java/ij.jar"))
AVAILABLE = JAR.exists() and shutil.which("javac") is not None
MISSING = "needs a JDK and ImageJ (Debian: default-jdk-headless libij-java; elsewhere set IMAGEJ_JAR)"


class ImageJ:
    def __enter__(self):
        source = Path(__file__).with_name("Background.java")
        command = ["java", "-Djava.awt.headless=true", "-cp", JAR, source]
        self.java = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.seconds = 0.0  # spent inside ImageJ, without the transfers
        return self

    def __exit__(self, *error):
        self.java.communicate()

    def subtract_background(self, image, radius=50, method="paraboloid", light_background=False):
        stored = np.dtype("u1" if image.itemsize == 1 else ">f4")
        header = struct.pack(">Biid??", image.itemsize, *image.shape, radius, light_background, method == "paraboloid")
        self.java.stdin.write(header + image.astype(stored).tobytes())
        self.java.stdin.flush()
        self.seconds += struct.unpack(">d", self.java.stdout.read(8))[0]
        return (
            np.frombuffer(self.java.stdout.read(stored.itemsize * image.size), stored)
            .reshape(image.shape)
            .astype(image.dtype)
        )
