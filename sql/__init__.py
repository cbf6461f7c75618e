"""The yoyo migrations of schema `sim`. This file is what makes them ship in the wheel."""
