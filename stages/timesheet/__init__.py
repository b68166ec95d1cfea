"""The timesheet: a pure view of punches, people and rules, as days with hours."""
