_base_ = "phase_transition_cholect50.py"

data = dict(name="grasp", clip_sampler=dict(published="windows"), num_frames=4)
pretrain_on = "grasp"
