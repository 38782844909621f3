"""Operations on one image: an array in, an array out."""
