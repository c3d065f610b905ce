"""What serves live nodes: their ports, fast streams and timers, and a broker for the events."""
