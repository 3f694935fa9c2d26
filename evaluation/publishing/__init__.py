"""What ``vocaleval publish`` sends to the Hub. Everything is settled before anything is sent."""
