from harjax.training.step import TrainState as TrainState, init_state as init_state, make_step as make_step
