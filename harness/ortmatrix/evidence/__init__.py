"""What a scan found, as frozen types, and their JSON form. Nothing here decides anything."""
