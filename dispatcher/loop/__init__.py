"""`schedule_loop`: observe, plan, apply. It reaches the world only through small protocols."""
