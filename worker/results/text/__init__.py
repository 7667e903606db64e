"""The words of a result, which all its forms share."""
