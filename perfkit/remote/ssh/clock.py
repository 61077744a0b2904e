"""What to say of a board whose clock is wrong, as it often is on one with no battery."""

_UNITS_S = (("years", 365.25 * 86400), ("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def wrong_clock(behind_s: float) -> str:
    unit, unit_s = next((unit, unit_s) for unit, unit_s in _UNITS_S if abs(behind_s) >= 2 * unit_s)
    return (
        f"Its clock is {abs(behind_s) / unit_s:,.0f} {unit} {'behind' if behind_s > 0 else 'ahead of'} this "
        "machine's, so its records are dated by this machine's clock. No measurement is affected. To set it, "
        "run `sudo timedatectl set-ntp true` there."
    )
