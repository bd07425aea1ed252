"""From what a runtime said or did to a cause in plain words."""
