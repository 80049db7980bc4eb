"""WebShop (Yao et al., 2022), played in process."""
