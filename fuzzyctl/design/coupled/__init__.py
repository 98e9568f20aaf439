"""Design for a plant with several sensors or actuators."""
