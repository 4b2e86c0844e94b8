"""What a run's VMs are made of: machine types, images, and what they do when they boot."""
