# The labels are in labels/tool/, with a column of 0 and 1 for each tool.
_base_ = "causal_cholec80.py"

data = dict(name="custom")
