"""The Hydra configuration, shipped as `dem.conf`. Its files hold differences; the defaults are derived."""

from dem.config.defaults import register

register()
