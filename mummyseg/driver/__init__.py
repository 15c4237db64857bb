"""How a command is declared, completed from its project's memory, and carried out stage by stage."""
