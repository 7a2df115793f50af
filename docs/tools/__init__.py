"""What writes the manual's generated pages, and draws its pictures."""
