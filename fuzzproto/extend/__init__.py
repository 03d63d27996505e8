"""What plugins and protocol models implement, and how they are found."""
