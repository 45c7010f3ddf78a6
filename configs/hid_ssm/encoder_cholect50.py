_base_ = "encoder_cholec80.py"

data = dict(name="cholect50")
