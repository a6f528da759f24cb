"""Motion history and oriented rectangles of a silhouette, a 3D CNN, and kNN (Modelling 6(2):33, 2025)."""

from harjax.methods.silhouettes.cnn3d import CNN3DHead
from harjax.methods.silhouettes.features import MotionHistory, Rectangles
from harjax.methods.silhouettes.neighbours import NearestNeighbours
