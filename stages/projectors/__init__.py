"""State, event -> state. Each handles an event in a method named `on_<event type>`."""
