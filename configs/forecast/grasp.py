_base_ = "cholec80.py"

data = dict(name="grasp")
