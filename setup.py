"""Hands the facts in settings.ini to setuptools."""

from configparser import ConfigParser

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

setup(
    version=settings["version"],
    author=settings["author"],
    license_expression=settings["license"],
    keywords=settings["keywords"].split(),
    python_requires=">=" + settings["min_python"],
    install_requires=settings["requirements"].split(),
    extras_require={"dev": settings["dev_requirements"].split()},
    packages=find_packages(include=["fccgan", "fccgan.*"]),
    package_data={"fccgan": ["py.typed", "assets/*"]},
    include_package_data=False,
    entry_points={
        "console_scripts": settings["console_scripts"].split(),
        "nbdev": ["fccgan=fccgan._modidx:d"],
    },
)
