# @package _global_
# The defaults. The page of each method says where they depart from its paper.
