"""What a scan found: frozen types, their JSON form, and what follows from them."""
