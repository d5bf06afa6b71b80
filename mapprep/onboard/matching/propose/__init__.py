"""The first step: where on the map might this frame lie?"""
