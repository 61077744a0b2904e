"""What runs inside the measured process.

The supervisor loads this package by path, under another name and under any Python from 3.8 on, so it
uses relative imports only and never reaches outside itself.
"""
