"""What happens inside a VM. Boot commands are interpreted here, never run on the host."""
