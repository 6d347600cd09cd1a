"""The baseline addon: all it does is let replies stream."""


def responseheaders(flow):
    flow.response.stream = True
