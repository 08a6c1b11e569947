"""Finds the objects of a Python program that keep its memory alive.

None of the program's code runs meanwhile: objects are read through the collector and through the
built-in base classes, never through a method, property or metaclass that the program could define.
"""
