"""The tests that grade each fix. They are laid over the workspace once the agent has ended."""

from unittest import TestCase

import shop


class Shipping(TestCase):
    def test_is_free_from_50(self) -> None:
        self.assertEqual([shop.shipping(total) for total in (10, 49, 50, 80)], [5, 5, 0, 0])


class Pages(TestCase):
    def test_a_part_of_a_page_counts(self) -> None:
        self.assertEqual([shop.count_pages(items, 5) for items in (1, 5, 6)], [1, 1, 2])


class Discount(TestCase):
    def test_lowers_the_price(self) -> None:
        self.assertEqual([shop.discounted(50, percent) for percent in (0, 20)], [50, 40])


class Stock(TestCase):
    def test_stops_at_nothing(self) -> None:
        self.assertEqual([shop.stock_after(4, sold) for sold in (1, 4, 9)], [3, 0, 0])
