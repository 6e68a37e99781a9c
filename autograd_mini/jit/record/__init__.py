"""Recording a call: stand-ins, guards, effects and loops."""
