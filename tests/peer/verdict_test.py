"""The rule of compare.py must be able to fail. This needs no PyTorch."""

import math
import unittest

from verdict import is_rounding, wrong_tensors

OWN = [2e-6, 3e-6, 2e-6, 1e-3, 3e-6]


class Verdicts(unittest.TestCase):
    def test_a_flip_or_two_pass(self):
        self.assertTrue(is_rounding([4e-6, 5e-3, 3e-6, 2e-6, 1e-4], OWN))

    def test_one_good_batch_does_not_excuse_the_rest(self):
        self.assertFalse(is_rounding([2e-6, 1e-3, 1e-3, 1e-3, 1e-3], OWN))

    def test_one_wrong_batch_fails(self):
        for wrong in (0.5, math.nan):
            self.assertFalse(is_rounding([2e-6, 2e-6, 2e-6, 2e-6, wrong], OWN))

    def test_a_small_tensor_is_named(self):
        own = [{"conv.weight": error, "fc.bias": error} for error in OWN]
        self.assertEqual(wrong_tensors([e | {"fc.bias": 0.01} for e in own], own), ["fc.bias"])


if __name__ == "__main__":
    unittest.main()
