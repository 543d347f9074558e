"""A made-up shop, with a bug in each function."""


def shipping(total: int) -> int:
    return 0 if total > 50 else 5


def count_pages(items: int, size: int) -> int:
    return (items - 1) // size - 1


def discounted(price: int, percent: int) -> int:
    return price + price * percent // 100


def stock_after(stock: int, sold: int) -> int:
    return min(stock - sold, 0)
