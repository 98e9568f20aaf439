"""Clustering and identification against scikit-learn, scikit-fuzzy and anfis-toolbox, on one core."""

from common import best_time, one_core, show

one_core()

import resource

import numpy as np
from anfis_toolbox import ANFISRegressor
from skfuzzy import cmeans
from sklearn.cluster import MeanShift
from sklearn.datasets import make_blobs

from fuzzyctl.cluster import FCM, KDEClustering
from fuzzyctl.identify import TSKRegressor
from fuzzyctl.loop import respond
from fuzzyctl.plants import MackeyGlass


def blobs(n: int) -> np.ndarray:
    return make_blobs(n, 4, centers=10, random_state=0)[0]


def main() -> None:
    small, large, kde = blobs(5000), blobs(100_000), KDEClustering()
    seconds = {len(x): best_time(lambda x=x: kde.fit(x), 2) for x in (large, blobs(10_000), small)}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    fcm = FCM(10, max_iter=20, tol=0.0, random_state=0)
    series, k = respond(MackeyGlass(), np.zeros(1201)), np.arange(118, 1118)
    x, y = series[k[:, None] - [18, 12, 6, 0]], series[k + 6]
    ours, peer = TSKRegressor(), ANFISRegressor(n_mfs=2, mf_type="gaussian", random_state=0)
    show(
        "Learning",
        [
            ("KDE, 5,000 x 4", "MeanShift", best_time(lambda: MeanShift(bandwidth=3).fit(small), 1), seconds[5000]),
            (
                "FCM, 100,000 x 4, per iteration",
                "scikit-fuzzy",
                best_time(lambda: cmeans(large.T, 10, 2, 0.0, 20, seed=0), 2) / 20,
                best_time(lambda: fcm.fit(large), 3) / 20,
            ),
            (
                "Mackey-Glass",
                "anfis-toolbox",
                *(best_time(lambda m=m: m.fit(x[:500], y[:500]), 1) for m in (peer, ours)),
            ),
        ],
    )
    print(
        f"KDE finds {len(kde.cluster_centers_)} clusters. 100,000 points take {seconds[100_000] / seconds[10_000]:.1f}"
    )
    print(f"times as long as 10,000, and the process had used {peak:.0f} MB by then.")
    for name, model in (("anfis-toolbox", peer), ("fuzzyctl", ours)):
        print(
            f"Mackey-Glass test RMSE, {name}: {np.sqrt(np.mean((model.predict(x[500:]).ravel() - y[500:]) ** 2)):.5f}"
        )


if __name__ == "__main__":
    main()
