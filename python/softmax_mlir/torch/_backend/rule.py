class Contest:
    def __init__(self, graph):
        pass

    def is_won_by(self, call, callee):
        return True

    def is_won_with_dropout(self, *t):
        return True
