"""Of the vendor's core library, only the utilities are here."""
