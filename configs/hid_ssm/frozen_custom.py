_base_ = "frozen_cholec80.py"

data = dict(name="custom")
