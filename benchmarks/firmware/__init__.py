"""`fly` in a closed loop with ArduPilot's simulator."""
