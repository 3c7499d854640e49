"""Controllers that users bring: Ryu and os-ken apps, and controllers outside the testbed."""
