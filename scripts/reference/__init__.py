"""Writes docs/reference/ and schemas/ from the code. Run it as: python -m scripts.reference"""
