currency: USD
