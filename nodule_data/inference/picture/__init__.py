"""The picture check: is a picture fit to judge, and does it show anything that the model has never seen?"""
