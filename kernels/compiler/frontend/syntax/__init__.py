"""The visitors that trace each kind of Python syntax. A new statement or expression goes here."""
