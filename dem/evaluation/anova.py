"""The one test: the F of the analysis of variance, which turns into Welch's where the labels may differ in spread."""

from functools import cached_property

import numpy as np
from scipy.special import chdtri, fdtrc

from dem.evaluation.design import Design, means_by
from dem.evaluation.layout import Layout
from dem.evaluation.regressors import testable

P = dict(lop=0.15, pdf=0.1, pw=0.02, d0=1.0, skew=1.0, wk=1.0, sb=0.0, dw=1.0)


class FTest:
    def __init__(self, values: np.ndarray, design: Design) -> None:
        self.values, self.design, self.layout = values, design, Layout(design)
        points = design.centred(values.reshape(len(values), -1))
        self.contrasts = self.layout.contrasts(points).reshape(-1, *values.shape[1:])
        self.residuals = self.layout.residuals(points).reshape(-1, *values.shape[1:])
        L = self.layout
        nu = np.maximum(L.own_freedoms, 1e-9); q = L.freedom; G = len(nu)
        self.between = np.square(self.contrasts).sum(axis=(0, 2))
        sq = np.square(self.residuals).sum(axis=2)
        self.total = self.between + sq.sum(axis=0)
        ss = np.maximum(np.bincount(L.spread)[:, None] * means_by(L.spread, sq), 1e-12 * self.total + 1e-100).T
        pooled = ss.sum(axis=1, keepdims=True) / L.error_freedom
        ms = np.where(nu > 1e-6, ss / nu, pooled) / pooled
        own = np.maximum(ss @ np.linalg.pinv(L.residual_squares, rcond=1e-9, hermitian=True), 0) / pooled
        d = 1 if values.shape[2] == 1 else _dimensions(np.vstack([self.contrasts[:, 0], self.residuals[:, 0]]), q + L.error_freedom)
        chi = -d * np.log(ms) @ nu / (1 + (np.sum(1 / np.maximum(nu * d, 1)) - 1 / (d * nu.sum())) / (3 * max(G - 1, 1))) + 1e-9
        ev = lambda p: np.clip(P["wk"] * (chi / chdtri(max(G - 1, 1), p) - 1), 0, 1)[:, None]
        lop = min(L.imbalance / P["lop"], 1)
        w = np.maximum(ev(P["pdf"]), lop)
        we = ev(P["pw"])
        mod = lambda v, d0: (nu * d * v + d0) / (nu * d + d0)
        metric = np.linalg.inv(np.einsum("tg,gij->tij", we * mod(own, P["dw"]) + 1 - we, L.contrast_shares))
        Q = np.einsum("itd,tij,jtd->t", self.contrasts, metric, self.contrasts)
        a = np.einsum("tij,gij->tg", metric, L.contrast_shares)
        mix = w * a / nu + (1 - w) * a.sum(axis=1, keepdims=True) / nu.sum()
        E = (mix * ss).sum(axis=1)
        v = w * np.maximum(own, mod(own, P["d0"] * np.exp(1 - nu))) + 1 - w
        A = metric @ np.einsum("tg,gij->tij", v, L.contrast_shares)
        f1 = np.trace(A, axis1=1, axis2=2) ** 2 / np.einsum("tij,tji->t", A, A)
        x = mix * v
        f2 = (x @ nu) ** 2 / (x @ L.residual_squares * x).sum(axis=1)
        we = we[:, 0]
        E = E * (1 + we * 2 * (q - 1) * q / (q + 2) / (f2 * d))
        f2 = f2 / (1 + we * 2 * (q - 1) / (q + 2))
        var = (ss / np.bincount(L.spread)).T[L.spread]
        sk = np.square((self.residuals * (sq / var**1.5)[..., None]).mean(axis=0)).sum(axis=1)
        sk = np.maximum(sk - P["sb"] * 6 / len(design), 0)
        f2 = np.maximum(f2 / (1 + P["skew"] * w[:, 0] * sk), 1)
        self.p = fdtrc(f1 * d, f2 * d, Q / E)


def _dimensions(points, freedom):
    columns = points.shape[1]
    gram = points @ points.T if columns > len(points) else points.T @ points
    plain = np.trace(gram) ** 2 / max(np.square(gram).sum(), 1e-200)
    return float(np.clip(((freedom + 1) * plain - 2) / max(freedom - plain, 1e-9), 1, columns))
