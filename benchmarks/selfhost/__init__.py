"""The optimiser beside the plain passes, and the planner's questions on vy.graph beside Python."""
